//! Generates from `proto/` the gRPC types, their JSON form, the JSON routes and the shapes of
//! requests. Needs no `protoc`.

use std::{
    env,
    error::Error,
    fmt::{self, Write},
    fs,
    path::PathBuf,
};

use heck::ToSnakeCase;
use prost::Message;
use protox::prost_reflect::{DescriptorPool, MessageDescriptor, MethodDescriptor};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let descriptors = protox::compile(
        ["terminal/v1/terminal.proto", "terminal/v1/job.proto"],
        ["proto"],
    )?;
    let encoded = descriptors.encode_to_vec();

    fs::write(out.join("descriptors.bin"), &encoded)?;
    let pool = DescriptorPool::decode(encoded.as_slice())?;
    let mut methods = Vec::new();
    for service in pool.services() {
        methods.extend(service.methods());
    }
    fs::write(out.join("json_routes.rs"), json_routes(&methods)?)?;
    fs::write(out.join("request_shapes.rs"), request_shapes(&methods)?)?;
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

fn path(method: &MethodDescriptor) -> String {
    format!("/{}/{}", method.parent_service().full_name(), method.name())
}

/// One line for each unary RPC, for the `routes!` macro in `src/api/json.rs`.
fn json_routes(methods: &[MethodDescriptor]) -> Result<String, fmt::Error> {
    let mut routes = String::new();
    for method in methods {
        if !method.is_server_streaming() {
            let service = method.parent_service().name();
            let handler = method.name().to_snake_case();
            writeln!(routes, "{:?} => {service}::{handler},", path(method))?;
        }
    }
    Ok(format!("routes! {{\n{routes}}}\n"))
}

/// Each RPC's path with the `Shape` of its request, for `src/api/grpc_message.rs`.
fn request_shapes(methods: &[MethodDescriptor]) -> Result<String, fmt::Error> {
    let mut shapes = String::new();
    for method in methods {
        writeln!(shapes, "({:?}, {}),", path(method), shape(&method.input())?)?;
    }
    Ok(format!("&[\n{shapes}]\n"))
}

fn shape(message: &MessageDescriptor) -> Result<String, fmt::Error> {
    let mut nested = String::new();
    for field in message.fields().filter(|field| !field.is_map()) {
        if let Some(inner) = field.kind().as_message() {
            write!(nested, "({}, {}),", field.number(), shape(inner)?)?;
        }
    }
    Ok(format!("Shape(&[{nested}])"))
}
