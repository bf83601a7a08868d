fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto/cluster.proto");
    println!("cargo::rerun-if-changed=proto/recovery.proto");
    let files = protox::compile(["cluster.proto", "recovery.proto"], ["proto"])?;
    let mut config = prost_build::Config::new();
    config.btree_map(["."]);
    // Rare and large, they would set the size of every call and reply.
    config
        .boxed(".ferryq.cluster.Call.kind.change_catalog")
        .boxed(".ferryq.cluster.Reply.kind.piece");
    config.extern_path(".ferryq.queue", "::ferryq_queue");
    config.extern_path(".ferryq.catalog", "::ferryq_catalog");
    config.extern_path(".ferryq.backup", "::ferryq_service::operations");
    config.extern_path(".ferryq.raft", "::ferryq_raft");
    Ok(config.compile_fds(files)?)
}
