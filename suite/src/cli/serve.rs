//! `mcp-assay serve`.

use std::{net::SocketAddr, process::ExitCode};

use mcp_assay_fixtures::{Behaviour, faults, modes, serve_http, serve_stdio};
use tokio::net::TcpListener;

use super::{Exit, Usage, output};

#[derive(clap::Args)]
pub struct Args {
    /// Serve HTTP at this address, under /mcp, instead of stdio; port 0 picks a free one
    #[arg(long, value_name = "127.0.0.1:PORT")]
    http: Option<SocketAddr>,
    /// Break a rule on purpose
    #[arg(long, value_name = "NAME")]
    fault: Vec<String>,
    /// Behave in a way that is legal but unusual
    #[arg(long, value_name = "NAME")]
    mode: Vec<String>,
    /// List the faults and modes
    #[arg(long, exclusive = true)]
    list: bool,
}

pub async fn run(args: Args) -> Exit {
    if args.list {
        let faults = faults().map(|fault| format!("--fault {:<50} {}\n", fault.name, fault.about));
        let modes = modes().map(|mode| format!("--mode {:<51} {}\n", mode.name, mode.about));
        return output::print(&faults.chain(modes).collect::<String>()).map(|()| ExitCode::SUCCESS);
    }
    let behaviour =
        Behaviour::new(&args.fault, &args.mode).map_err(|error| Usage(format!("{error}; see `serve --list`")))?;
    let served = match args.http {
        None => serve_stdio(behaviour).await,
        Some(address) => {
            let listener = TcpListener::bind(address)
                .await
                .map_err(|error| Usage(format!("cannot listen at {address}: {error}")))?;
            output::eprint(&format!("listening on http://{}/mcp\n", listener.local_addr()?));
            serve_http(behaviour, listener).await
        }
    };
    Ok(served.map_or_else(
        |error| {
            output::eprint(&format!("the server ended: {error}\n"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}
