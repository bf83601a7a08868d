fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto/queue.proto");
    let files = protox::compile(["queue.proto"], ["proto"])?;
    Ok(prost_build::Config::new().bytes(["."]).btree_map(["."]).compile_fds(files)?)
}
