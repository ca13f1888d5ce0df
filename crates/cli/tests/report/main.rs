//! `anabranch report`, from the command line and in a browser.

mod arrays;
mod browser;
mod command;
mod page;
mod placing;
mod support;
