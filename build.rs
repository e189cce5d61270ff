use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");

    // protox stands in for protoc, and leaves writing the descriptor for reflection to us.
    let descriptors = protox::compile(["toolgate/v1/gateway.proto"], ["proto"])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;
    Ok(tonic_prost_build::configure().build_client(false).build_server(false).compile_fds(descriptors)?)
}
