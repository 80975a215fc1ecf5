// `sluice fmt`. It keeps the author's line breaks, and sets the indentation and the spaces.
#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "io/file.h"
#include "language/syntax.h"

namespace sluice {
namespace {

using language::Token;

constexpr int kIndent = 2;
constexpr int kContinuation = 4;

bool opens_bracket(const Token& token) {
  return !token.is_block_brace && (token.is("(") || token.is("[") || token.is("{"));
}

bool closes_bracket(const Token& token) {
  return !token.is_block_brace && (token.is(")") || token.is("]") || token.is("}"));
}

bool starts_case(const Token& token) {
  return token.starts_statement && (token.is("case") || token.is("default"));
}

class SourceLayout {
 public:
  std::string run(const language::Tokens& tokens) && {
    auto comment = tokens.comments.begin();
    for (const Token& token : tokens.code) {
      for (; comment != tokens.comments.end() && comment->position.offset < token.position.offset;
           ++comment) {
        add_comment(*comment, token);
      }
      if (token.kind != Token::Kind::kEnd) add_code(token);
    }
    return text_.empty() ? "" : std::move(text_) + '\n';
  }

 private:
  void start_line(const Token& token, int indent) {
    const bool is_at_edge = (previous_ != nullptr && previous_->is("{")) || token.is("}");
    const bool has_gap = token.position.line > last_line_ + 1 && !is_at_edge;
    if (previous_ != nullptr) text_ += has_gap ? "\n\n" : "\n";
    text_.append(indent, ' ');
    indent_ = indent;
  }

  int usual_indent() const {
    return brackets_.empty() ? depth_ * kIndent : brackets_.back() + kContinuation;
  }

  void add_comment(const Token& comment, const Token& next) {
    if (comment.starts_line) {
      const bool heads_case = starts_case(next) && next.position.column == comment.position.column;
      start_line(comment, usual_indent() - (heads_case ? kIndent : 0));
    } else {
      text_ += comment.text.starts_with("//") ? "  " : " ";
    }
    last_line_ = comment.position.line;
    const std::string_view text = comment.text.substr(0, comment.text.find_last_not_of(" \t") + 1);
    for (size_t i = 0; i < text.size(); ++i) {
      if (text.substr(i).starts_with("\r\n")) continue;
      text_ += text[i] == '\r' ? '\n' : text[i];
      if (text_.back() == '\n') ++last_line_;
    }
    previous_ = &comment;
  }

  void add_code(const Token& token) {
    if (token.is_block_brace && token.is("}")) --depth_;
    if (previous_ == nullptr || token.position.line > last_line_) {
      int indent = usual_indent();
      if (starts_case(token)) indent -= kIndent;
      if (closes_bracket(token)) indent = brackets_.back();
      if (brackets_.empty() && !token.starts_statement && !token.is_block_brace) {
        indent += kContinuation;
      }
      start_line(token, indent);
    } else if (has_space_between(*previous_, token) ||
               (previous_->kind == Token::Kind::kComment && !token.is(","))) {
      text_ += ' ';
    }
    text_ += token.text;
    if (token.is_block_brace && token.is("{")) ++depth_;
    if (opens_bracket(token)) brackets_.push_back(indent_);
    if (closes_bracket(token)) brackets_.pop_back();
    last_line_ = token.position.line;
    previous_ = &token;
  }

  std::string text_;
  const Token* previous_ = nullptr;
  int last_line_ = 0;
  int depth_ = 0;
  int indent_ = 0;             // Of the current line.
  std::vector<int> brackets_;  // For each open one, the indent of its line.
};

}  // namespace

std::string format_source(std::string_view text, std::string name) {
  if (std::ssize(text) > limits::kProgramBytes) {
    fail<InvalidProgram>("{}: error: larger than the limit of {} MiB", name,
                         limits::kProgramBytes >> 20);
  }
  Source source;
  source.name = std::move(name);
  source.text = text;
  return SourceLayout().run(language::parse(source).tokens);
}

void format_source_file(const std::filesystem::path& file) {
  const std::string text = read_file(file, limits::kProgramBytes);
  const std::string laid_out = format_source(text, file.string());
  if (laid_out != text) write_file(file, laid_out);
}

}  // namespace sluice
