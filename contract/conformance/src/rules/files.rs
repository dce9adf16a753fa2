//! P14: boot files.

use anyhow::Result;

use crate::answer::Answer;
use crate::controller::ARTIFACT;
use crate::expect::{expect_eq, expect_json};
use crate::messages::sha256;
use crate::random;
use crate::site::{Profile, Site};

fn expect_content(what: &str, expected: &[u8], answer: &Answer) -> Result<()> {
    let summary = |content: &[u8]| (content.len(), sha256(content));
    expect_eq(&format!("the length and sum of {what}"), summary(expected), summary(&answer.body))
}

pub fn p14_files_are_served_and_resume(site: &Site) -> Result<()> {
    let controller = site.any_controller()?;
    controller.artifact(&sha256(random::id()))?.expect_status("a file that no profile has", &[404])?;

    let profile = site.add_profile(&site.add_node(controller.domain())?)?;
    let intent = controller.intent()?;
    let sent = &intent.profile(&profile.name)?["profile"];
    for (what, file, content) in
        [("a kernel", &sent["kernel"], &profile.kernel), ("an initrd", &sent["initrds"][0], &profile.initrd)]
    {
        expect_json(&format!("the intent's sum of {what}"), &sha256(content).into(), &file["sha256"])?;
        expect_json(&format!("the intent's size of {what}"), &content.len().into(), &file["size"])?;
        let answer = controller.artifact(&sha256(content))?;
        answer.expect_status(what, &[200])?;
        expect_content(what, content, &answer)?;
    }

    let (kernel, size) = (&profile.kernel, profile.kernel.len());
    for start in [0, 100_001, size - 1, size] {
        let range = format!("bytes={start}-");
        let answer = controller.call(ARTIFACT, &sha256(kernel), |request| request.header("range", &range))?;
        let honoured = if start < size { 206 } else { 416 };
        answer.expect_status(&range, &[honoured, 200])?;
        if answer.status == 200 {
            expect_content(&format!("the 200 to {range}"), kernel, &answer)?;
        } else if answer.status == 206 {
            expect_content(&range, &kernel[start..], &answer)?;
            let expected = format!("bytes {start}-{}/{size}", size - 1);
            expect_eq(&format!("the Content-Range of {range}"), &*expected, answer.header("content-range"))?;
        }
        if start == 100_001 {
            site.should(answer.expect_status(&range, &[206]));
        }
    }

    let previous = sha256(kernel);
    site.put_profile(&Profile { kernel: random::bytes(1000), ..profile })?;
    site.should(controller.artifact(&previous)?.expect_status("the previous revision's kernel", &[200]));
    Ok(())
}
