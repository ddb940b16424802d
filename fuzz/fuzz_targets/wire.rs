//! Any bytes decode to the same messages however they are cut up, and those survive a second trip.
//! What takes the place of an invalid message is itself valid.
#![no_main]

use fabtop::model::validate;
use fabtop::wire::frame::{Decoder, encode};
use fabtop::wire::{Command, Message};
use libfuzzer_sys::fuzz_target;
use serde::Serialize;
use serde::de::DeserializeOwned;

fuzz_target!(|bytes: &[u8]| {
    let Some((&piece, body)) = bytes.split_first() else {
        return;
    };
    // A header that fits is rare by chance, so the bytes also go in as the body of one frame.
    let framed = [&(body.len() as u32).to_le_bytes(), body].concat();
    for stream in [body, &framed] {
        check::<Command>(stream, usize::from(piece) + 1);
        check::<Message>(stream, usize::from(piece) + 1);
    }
    let mut decoder = Decoder::default();
    decoder.push(&framed);
    if let Ok(Some(message)) = decoder.pop::<Message>()
        && let Err(invalid) = validate::message(&message)
        && let Some(substitute) = invalid.substitute(&message)
    {
        assert_eq!(validate::message(&substitute), Ok(()));
    }
});

fn check<T: Serialize + DeserializeOwned>(stream: &[u8], piece: usize) {
    let whole = decode::<T>([stream]);
    assert_eq!(decode::<T>(stream.chunks(piece)), whole);
    assert_eq!(decode::<T>(whole.iter().map(Vec::as_slice)), whole);
}

/// The messages before the first error, encoded again: unlike bytes, NaN doesn't equal itself.
fn decode<'a, T: Serialize + DeserializeOwned>(
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Vec<Vec<u8>> {
    let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
    for piece in pieces {
        decoder.push(piece);
        loop {
            match decoder.pop::<T>() {
                Ok(Some(message)) => frames.push(encode(&message).expect("it fitted before")),
                Ok(None) => break,
                Err(_) => return frames,
            }
        }
    }
    frames
}
