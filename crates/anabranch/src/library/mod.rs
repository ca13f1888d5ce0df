//! What a [library variant](crate::Codelet::library_variant) receives: a stream, and views of arrays
//! in a device's memory.

mod access;
mod stream;
mod view;

pub use access::DeviceAccess;
pub use stream::DeviceStream;
pub use view::{DeviceView, DeviceViewMut};
