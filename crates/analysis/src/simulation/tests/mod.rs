mod mechanics;
mod workloads;
