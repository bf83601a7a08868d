fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto/payload.proto");
    let files = protox::compile(["payload.proto"], ["proto"])?;
    Ok(prost_build::Config::new().bytes(["."]).compile_fds(files)?)
}
