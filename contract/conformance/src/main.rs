//! Plays the controller against any plane, and checks the rules of `behaviour.md`.
//!
//! It shares no code with rackboot, so that a slip in rackboot's own types cannot hide on both sides.

mod answer;
mod controller;
mod driver;
mod expect;
mod messages;
mod plane;
mod random;
mod rules;
mod schema;
mod site;
mod tls;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgGroup, Parser};

use crate::driver::{Driver, Lacks};
use crate::rules::{RULES, Rule};
use crate::site::Site;
use crate::token::Token;

/// Checks that a plane keeps rackboot's sync contract
#[derive(Parser)]
#[command(version, group = ArgGroup::new("access").required(true))]
struct Cli {
    /// The plane, such as https://plane.example:8443
    #[arg(value_parser = https_url)]
    url: String,
    /// A program that sets the plane up, as its administrator would
    #[arg(long, value_name = "PROGRAM", group = "access")]
    driver: Option<PathBuf>,
    /// A join token, for the checks that need no driver. It is spent, and a primary's revokes the domain's
    /// present primary
    #[arg(long, group = "access")]
    token: Option<String>,
    /// Check only these rules, such as P2,P15
    #[arg(long, value_name = "RULES", value_delimiter = ',', value_parser = Rule::named)]
    only: Vec<&'static Rule>,
}

fn https_url(text: &str) -> Result<String> {
    anyhow::ensure!(reqwest::Url::parse(text)?.scheme() == "https", "a plane is reached over https://");
    Ok(text.trim_end_matches('/').into())
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passed,
    Failed,
    Skipped,
}

fn check(rule: &Rule, site: &Site) -> Verdict {
    let (verdict, word, cause) = match (rule.check)(site) {
        Ok(()) => (Verdict::Passed, "passed", None),
        Err(error) => match error.downcast_ref::<Lacks>() {
            Some(lacks) => (Verdict::Skipped, "skipped", Some(lacks.to_string())),
            None => (Verdict::Failed, "FAILED", Some(format!("{error:#}"))),
        },
    };
    let remarks: Vec<String> = cause.into_iter().chain(site.take_unmet_shoulds()).collect();
    let remarks = remarks.join("; ").replace(char::is_control, " ");
    let colon = if remarks.is_empty() { "" } else { ": " };
    println!("{:<4}{word:<8}{}{colon}{remarks}", rule.number(), rule.name);
    verdict
}

/// Whether all went well.
fn run(cli: Cli) -> Result<bool> {
    let token = cli.token.as_deref().map(Token::parse).transpose()?;
    let site = Site::new(cli.url, Driver::new(cli.driver), token)?;
    let is_chosen = |rule: &&Rule| cli.only.is_empty() || cli.only.iter().any(|only| only.name == rule.name);
    let verdicts: Vec<Verdict> = RULES.iter().filter(is_chosen).map(|rule| check(rule, &site)).collect();
    let [passed, failed, skipped] = [Verdict::Passed, Verdict::Failed, Verdict::Skipped]
        .map(|verdict| verdicts.iter().filter(|other| **other == verdict).count());
    println!("{passed} passed, {failed} failed, {skipped} skipped");
    if let Some(remark) = site.clean_up()? {
        println!("{remark}");
    }
    Ok(failed == 0)
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}
