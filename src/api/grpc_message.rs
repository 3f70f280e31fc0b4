//! Looks at a gRPC request before it is decoded, which could take many times its size.

use std::io::Read;

use bytes::{BufMut, Bytes};
use flate2::read::GzDecoder;
use http::request::Parts;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use super::fields::{MAX_REQUEST_BYTES, MAX_REQUEST_VALUES, too_many_bytes};
use crate::error::{Error, invalid};

/// A flag for compression, and the message's length.
pub const PREFIX_BYTES: usize = 5;
const COMPRESSED: u8 = 1;

/// The fields of a message that are messages, by number. On the wire they look like any bytes.
struct Shape(&'static [(u32, Shape)]);

const REQUEST_SHAPES: &[(&str, Shape)] = include!(concat!(env!("OUT_DIR"), "/request_shapes.rs"));

/// The length of the whole body, from its first bytes.
pub fn announced_length(start: &[u8]) -> Option<usize> {
    let [_, length @ ..] = start.first_chunk::<PREFIX_BYTES>()?;
    Some(PREFIX_BYTES + u32::from_be_bytes(*length) as usize)
}

/// For a compressed message, the length that its gzip trailer gives. It is held to that.
pub fn unpacked_length(head: &Parts, body: &[u8]) -> Result<Option<usize>, Error> {
    let encoding = head.headers.get("grpc-encoding");
    let is_gzip = body.first() == Some(&COMPRESSED) && encoding.is_some_and(|name| name == "gzip");
    let Some(trailer) = body.last_chunk().filter(|_| is_gzip) else {
        return Ok(None);
    };
    let length = u32::from_le_bytes(*trailer) as usize;
    if length > MAX_REQUEST_BYTES {
        return Err(too_many_bytes());
    }
    Ok(Some(length))
}

/// Returns the body with no compression, if it is one message with few enough values.
pub fn unpack_and_check(head: &Parts, mut body: Bytes) -> Result<Bytes, Error> {
    if announced_length(&body) != Some(body.len()) {
        return Err(invalid("A request must be exactly one gRPC message."));
    }
    if let Some(length) = unpacked_length(head, &body)? {
        body = gunzip(&body[PREFIX_BYTES..], length)?;
    }
    // A value takes two bytes at least.
    if body.len() > 2 * MAX_REQUEST_VALUES {
        let path = head.uri.path();
        let known = REQUEST_SHAPES.iter().find(|(known, _)| *known == path);
        let shape = known.map_or(&Shape(&[]), |(_, shape)| shape);
        count_values(&body[PREFIX_BYTES..], shape, &mut 0)?;
    }
    Ok(body)
}

fn gunzip(packed: &[u8], length: usize) -> Result<Bytes, Error> {
    let mut body = Vec::with_capacity(PREFIX_BYTES + length + 1);
    body.put_u8(0);
    body.put_u32(length as u32);
    let unpacked = GzDecoder::new(packed)
        .take(length as u64 + 1)
        .read_to_end(&mut body)
        .map_err(|error| invalid(format!("The request is not valid gzip: {error}.")))?;
    if unpacked != length {
        return Err(invalid(
            "The request is not as long as its gzip trailer says.",
        ));
    }
    Ok(body.into())
}

/// Stops at what it cannot read. The decoder gets no further either, and says what is wrong.
fn count_values(mut message: &[u8], shape: &Shape, count: &mut usize) -> Result<(), Error> {
    while let Ok((number, wire_type)) = decode_key(&mut message) {
        *count += 1;
        if *count > MAX_REQUEST_VALUES {
            return Err(invalid(format!(
                "The request has more than the limit of {MAX_REQUEST_VALUES} values."
            )));
        }
        let mut field = message;
        if skip_field(wire_type, number, &mut message, DecodeContext::default()).is_err() {
            break;
        }
        if wire_type == WireType::LengthDelimited
            && let Some((_, nested)) = shape.0.iter().find(|(known, _)| *known == number)
            && let Ok(length) = decode_varint(&mut field)
        {
            count_values(&field[..length as usize], nested, count)?;
        }
    }
    Ok(())
}
