//! AG-UI 1.0, which CopilotKit and `@ag-ui/client` speak.

mod encoder;
mod lane;
mod messages;
mod output;
mod request;

pub use self::{
    encoder::Encoder,
    messages::{interrupts, messages},
    request::Request,
};
