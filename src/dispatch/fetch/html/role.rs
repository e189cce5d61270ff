//! What each element means to a reader.

pub enum Role {
    Unseen,
    /// It starts a new line, and means nothing more.
    Container,
    /// Markdown has a form for it.
    Block,
    Inline,
    /// Its text would mislead without these around it.
    Marked(&'static str, &'static str),
    /// A part of a formula, which is written as a function of its children.
    Function(&'static str),
    /// Only its contents count.
    Transparent,
}

pub fn role(tag: &str) -> Role {
    match tag {
        "script" | "style" | "template" | "svg" | "iframe" | "noembed" | "noframes" | "canvas" | "datalist"
        | "annotation" | "annotation-xml" => Role::Unseen,
        "div" | "main" | "article" | "section" | "header" | "footer" | "nav" | "aside" | "address" | "center"
        | "figure" | "figcaption" | "dl" | "dt" | "dd" | "menu" | "form" | "fieldset" | "legend" | "option"
        | "details" | "summary" | "dialog" | "table" | "caption" | "tr" | "th" | "td" => Role::Container,
        "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "ul" | "ol" | "li" | "blockquote" | "pre" | "hr" | "br" => {
            Role::Block
        }
        "a" | "img" | "code" | "em" | "i" | "strong" | "b" => Role::Inline,
        "sup" => Role::Marked("^(", ")"),
        "sub" => Role::Marked("_(", ")"),
        "del" | "s" | "strike" => Role::Marked("(struck out: ", ")"),
        "button" => Role::Marked(" ", " "),
        "msqrt" => Role::Marked("sqrt(", ")"),
        "mfrac" => Role::Function("fraction("),
        "msup" => Role::Function("power("),
        "msub" => Role::Function("subscript("),
        "msubsup" => Role::Function("subscript and power("),
        "mroot" => Role::Function("root("),
        _ => Role::Transparent,
    }
}
