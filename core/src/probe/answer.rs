//! Reading the bytes that an HTTP server sent before it closed the connection.

use httparse::{EMPTY_HEADER, Response, Status, parse_chunk_size};

use crate::judge::Outcome;

/// The answer as `expect` judges it, or why it is none. `is_whole` is false if only the first bytes were kept.
pub fn read_response(bytes: &[u8], is_whole: bool) -> Result<Outcome, String> {
    let mut headers = [EMPTY_HEADER; 100];
    let mut response = Response::new(&mut headers);
    let rest = match response.parse(bytes) {
        Ok(Status::Complete(length)) => &bytes[length..],
        Ok(Status::Partial) => return Err("the answer was cut short".into()),
        Err(_) => return Err("the answer is not HTTP; for such a Service use `scheme: tcp`".into()),
    };
    let header = |name: &str| {
        let found = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        Some(String::from_utf8_lossy(found.value).to_lowercase())
    };
    let (body, is_complete) = if header("transfer-encoding").is_some_and(|coding| coding.contains("chunked")) {
        join_chunks(rest)
    } else {
        let promised = header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
        (rest.to_vec(), rest.len() >= promised)
    };
    if is_whole && !is_complete {
        return Err("the answer was cut short".into());
    }
    let body = String::from_utf8_lossy(&body).into_owned();
    let refusal = response.code.filter(|code| *code >= 300).map(|code| match body.trim() {
        "" => format!("status {code}"),
        _ => format!("status {code}: {body}"),
    });
    Ok(Outcome { status: response.code, refusal, output: body.clone(), body, ..Outcome::default() })
}

/// The body, and whether its last chunk has come.
fn join_chunks(mut rest: &[u8]) -> (Vec<u8>, bool) {
    let mut body = Vec::new();
    while let Ok(Status::Complete((start, size))) = parse_chunk_size(rest) {
        if size == 0 {
            return (body, true);
        }
        let end = rest.len().min(start.saturating_add(size as usize));
        body.extend(&rest[start..end]);
        rest = rest.get(end + "\r\n".len()..).unwrap_or_default();
    }
    (body, false)
}
