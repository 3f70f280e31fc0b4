//! Generates the gRPC types, their JSON form and the JSON routes from `proto/`. Needs no `protoc`.

use std::{env, error::Error, fmt::Write, fs, path::PathBuf};

use heck::ToSnakeCase;
use prost::Message;
use protox::prost_reflect::prost_types::FileDescriptorSet;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let descriptors = protox::compile(
        ["terminal/v1/terminal.proto", "terminal/v1/job.proto"],
        ["proto"],
    )?;
    let encoded = descriptors.encode_to_vec();

    fs::write(out.join("descriptors.bin"), &encoded)?;
    fs::write(out.join("json_routes.rs"), json_routes(&descriptors)?)?;
    pbjson_build::Builder::new()
        .register_descriptors(&encoded)?
        .btree_map(["."])
        .build(&[".terminal"])?;
    tonic_prost_build::configure()
        .bytes(".")
        .btree_map(".")
        .build_transport(false)
        .compile_fds(descriptors)?;
    Ok(())
}

/// One line for each unary RPC, for the `routes!` macro in `src/api/json.rs`.
fn json_routes(descriptors: &FileDescriptorSet) -> Result<String, std::fmt::Error> {
    let mut routes = String::new();
    for file in &descriptors.file {
        for service in &file.service {
            for method in service
                .method
                .iter()
                .filter(|method| !method.server_streaming())
            {
                let (package, service, method) = (file.package(), service.name(), method.name());
                writeln!(
                    routes,
                    r#""/{package}.{service}/{method}" => {service}::{},"#,
                    method.to_snake_case()
                )?;
            }
        }
    }
    Ok(format!("routes! {{\n{routes}}}\n"))
}
