mod machines;
mod mechanics;
mod quality;
mod unseen;
mod workloads;
