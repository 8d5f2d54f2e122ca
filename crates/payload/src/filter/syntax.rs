//! A filter's text as a tree, and places in that text.

use cel::{
    IdedExpr,
    parser::{
        PrattParser,
        pratt_parser::{Lexer, TokenKind},
    },
};
use rioni_model::quoted;

pub fn parse(text: &str) -> Result<IdedExpr, String> {
    let parser = PrattParser::new()
        .enable_optional_syntax(true)
        .enable_ident_escape_syntax(true);
    parser.parse(text).map_err(|errors| {
        // The parser's own limits come without a place.
        let placed = errors.errors.iter().find(|error| error.pos.0 > 0);
        let too_deep = errors.errors.iter().any(|e| e.msg.contains("recursion"));
        match placed {
            Some(error) if !too_deep => {
                let (line, column) = error.pos;
                let cause = quoted(error.msg.trim_start_matches("Syntax error: "));
                format!("is not valid CEL at line {line}, column {column}: {cause}")
            }
            _ => super::check::too_deep(),
        }
    })
}

/// Where `name` first stands as a function or as a variable, such as ` at line 1, column 7`.
pub fn place_of(name: &str, is_called: bool, text: &str) -> String {
    let mut lexer = Lexer::new(text);
    let tokens: Vec<_> = std::iter::repeat_with(|| lexer.lex())
        .take_while(|token| !matches!(token.kind, TokenKind::TokEnd | TokenKind::TokError))
        .filter(|token| !matches!(token.kind, TokenKind::TokWhitespace | TokenKind::TokComment))
        .collect();
    let is = |index: usize, kind| tokens.get(index).is_some_and(|token| token.kind == kind);
    let found = tokens.iter().enumerate().find(|&(index, token)| {
        text.get(token.start..token.end) == Some(name)
            && is(index + 1, TokenKind::TokLeftParen) == is_called
            && (is_called || !is(index.wrapping_sub(1), TokenKind::TokDot))
    });
    let Some(before) = found.and_then(|(_, token)| text.get(..token.start)) else {
        return String::new();
    };
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
    format!(" at line {line}, column {column}")
}
