//! The `anabranch` command.

fn main() -> std::process::ExitCode {
    anabranch_cli::run(std::env::args_os()).into()
}
