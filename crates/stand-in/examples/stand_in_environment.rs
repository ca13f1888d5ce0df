//! Prints the variables that make a process use the stand-ins, one a line, for Python's tests.

fn main() {
    for (name, value) in anabranch_stand_in::environment().unwrap_or_default() {
        println!("{name}={}", value.display());
    }
}
