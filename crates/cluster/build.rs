fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto/cluster.proto");
    let files = protox::compile(["cluster.proto"], ["proto"])?;
    let mut config = prost_build::Config::new();
    config.extern_path(".ferryq.queue", "::ferryq_queue");
    config.extern_path(".ferryq.catalog", "::ferryq_catalog");
    Ok(config.compile_fds(files)?)
}
