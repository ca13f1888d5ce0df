mod machines;
mod mechanics;
mod quality;
mod workloads;
