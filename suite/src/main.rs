//! The `mcp-assay` command.

fn main() -> std::process::ExitCode {
    mcp_assay::cli::main()
}
