fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto/raft.proto");
    let files = protox::compile(["raft.proto"], ["proto"])?;
    // By term, leader and index, as an election compares logs.
    let config =
        tonic_prost_build::configure().type_attribute("LogId", "#[derive(PartialOrd, Ord)]");
    Ok(config.bytes(".").btree_map(".").compile_fds(files)?)
}
