//! The Vercel AI SDK's UI message stream, which `useChat` speaks.

mod call_chunks;
mod encoder;
mod parts;
mod request;
mod sub_agent;

pub use self::{encoder::Encoder, parts::messages, request::Request};
