//! `anabranch report`, from the command line and in a browser.

mod browser;
mod command;
mod page;
mod placing;
mod support;
