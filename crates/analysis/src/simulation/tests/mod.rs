mod mechanics;
mod quality;
mod workloads;
