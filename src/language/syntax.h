// A source file as a tree. It has no types, and its names are not yet looked up.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "language/tokens.h"
#include "program/schema.h"

namespace sluice::language {

struct Expression {
  enum class Kind : uint8_t {
    kAbsent,    // A part of a slice or of a statement that is left out, or the target `_`.
    kName,      // text
    kLiteral,   // text: a number, true or false, as an operand of the format; or inf or nan.
    kString,    // text
    kType,      // type
    kArray,     // [parts...]
    kTensor,    // type{parts...}; text is "hex" if the one part holds the bytes.
    kTuple,     // (parts...), for a send.
    kUnary,     // text parts[0]
    kBinary,    // parts[0] text parts[1]
    kReceive,   // <-parts[0]
    kSend,      // parts[0] <- parts[1]
    kTry,       // try parts[0]
    kBuiltIn,   // text(parts...), where the text may be a dtype.
    kCall,      // text(parts...), of a func if there is one, and otherwise of a kernel.
    kFuncCall,  // call text(parts...)
    kKernel,    // kernel text(parts...)
    kNamed,     // text: parts[0], as an argument.
    kIndex,     // parts[0][parts[1], ...]
    kSlice,     // parts[0]:parts[1]:parts[2], as an index.
    kAny,       // any text, as an index.
  };

  bool is_absent() const { return kind == Kind::kAbsent; }

  Kind kind = Kind::kAbsent;
  int depth = 1;
  Span span;
  std::string text;
  std::vector<Expression> parts;
  std::shared_ptr<const proto::Type> type;
};

struct Statement;
using Statements = std::vector<Statement>;

struct Statement {
  enum class Kind : uint8_t {
    kAssign,   // targets = values; a statement of one expression has no targets.
    kUpdate,   // targets[0] text= values[0]
    kIf,       // A body for each of the values, and perhaps one more for `else`.
    kLoop,     // for [bodies[1];] values[0] [; bodies[2]] bodies[0]
    kRange,    // for targets = range values[0] [counting text] bodies[0]
    kSelect,   // bodies[0] has the cases; flag: prioritized.
    kCase,     // targets = values[0] if values[1]: bodies[0]. The action of a default is absent.
    kTimeout,  // after(values[0] ms) if values[1]: bodies[0]
    kScope,    // targets = scope bodies[0]; flag: cancel.
    kGo,       // go values[0]
    kGoBody,   // go [text] bodies[0]
    kBreak,
    kContinue,
    kReturn,  // return values...
  };

  Kind kind = Kind::kAssign;
  bool flag = false;
  Span span;  // Without the bodies.
  std::string text;
  std::vector<Expression> targets;
  std::vector<Expression> values;
  std::vector<Statements> bodies;
};

// A param or a result.
struct Port {
  Span span;
  std::string name;
  std::shared_ptr<const proto::Type> type;
  Expression initial;
  std::string tied_to;
  bool optional = false;
};

struct Func {
  Span span;  // Of its name.
  std::string name;
  std::vector<Port> params;
  std::vector<Port> results;
  Statements body;
};

struct Import {
  Span span;
  std::string name;  // Empty if it defaults to the file's name.
  std::string path;
};

struct File {
  Tokens tokens;
  std::vector<Import> imports;
  std::vector<Func> funcs;
};

// The result points into the source's text. Throws InvalidProgram with every syntax error.
File parse(const Source& source);

}  // namespace sluice::language
