fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto/access.proto");
    println!("cargo::rerun-if-changed=proto/backup.proto");
    println!("cargo::rerun-if-changed=proto/payload.proto");
    let files = protox::compile(["access.proto", "backup.proto", "payload.proto"], ["proto"])?;
    let mut config = prost_build::Config::new();
    config.extern_path(".ferryq.queue", "::ferryq_queue");
    config.extern_path(".ferryq.catalog", "::ferryq_catalog");
    Ok(config.bytes(["."]).compile_fds(files)?)
}
