fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto/catalog.proto");
    let files = protox::compile(["catalog.proto"], ["proto"])?;
    // Keys must not reach a log through `Debug`.
    let secrets = [".ferryq.catalog.AccessKey"];
    Ok(prost_build::Config::new().btree_map(["."]).skip_debug(secrets).compile_fds(files)?)
}
