fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto/raft.proto");
    let files = protox::compile(["raft.proto"], ["proto"])?;
    Ok(tonic_prost_build::configure().bytes(".").btree_map(".").compile_fds(files)?)
}
