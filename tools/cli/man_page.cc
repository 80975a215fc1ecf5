#include "man_page.h"

#include <string_view>

namespace sluice::cli {
namespace {

constexpr std::string_view kOpening = R"(.\" The output of: sluice help --man
.TH SLUICE 1 "" sluice "User Commands"
.SH NAME
sluice \- run programs of concurrent blocks that pass tensors over channels
.SH SYNOPSIS
.B sluice
.I COMMAND
.RI [ ARGUMENT ]...
.br
.B sluice
.I SCRIPT
.RI [ "FLAG OF run" ]...
.br
.B sluice
.BR \-\-help " | " \-\-version
.SH DESCRIPTION
A sluice program is made of blocks that run concurrently and share nothing but channels.
It is written as source (a .sl file), saved by the C++ or Python builder, or imported from a model.
The params of its block
.B main
are given with
.BR \-\-feed ,
and its results are printed or saved with
.BR \-\-fetch .
.PP
A file that ends in .sl or begins with #! may be given in place of a command, and is run.
A program can read and write files as a script can, so run only those that you trust.
.SH COMMANDS
Every command takes
.B \-\-help
and
.BI \-\-log\-level " LEVEL"\fR,
which is trace, debug, info, warning (the default), error or off.
)";

constexpr std::string_view kClosing = R"(.SH EXIT STATUS
.TP
.B 0
Done.
.TP
.B 1
The program failed, memory ran out, or the output could not be written.
.TP
.B 2
Bad usage, program or input; nothing ran.
.TP
.B 3
Deadlock.
.TP
.B 124
Timed out.
.TP
.BR 130 ", " 143
Interrupted by Ctrl-C or SIGTERM.
.TP
.B 141
Standard output was closed, as by
.BR head (1).
.SH SEE ALSO
The manual is in share/doc/sluice, and example programs are in share/sluice/programs, under the
prefix where sluice is installed, such as /usr.
)";

std::string roff_text(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    if (c == '-') {
      escaped += "\\-";
    } else if (c == '\\') {
      escaped += "\\e";
    } else {
      escaped += c == '\n' ? ' ' : c;
    }
  }
  return escaped;
}

std::string bold(std::string_view text) { return "\\fB" + roff_text(text) + "\\fR"; }
std::string italic(std::string_view text) { return "\\fI" + roff_text(text) + "\\fR"; }

std::string option_entry(const CLI::Option& option) {
  std::string form;
  if (option.get_positional()) {
    form = italic(option.get_name());
  } else {
    for (const std::string& letter : option.get_snames()) form += bold('-' + letter) + ", ";
    form += bold(option.get_name());
    if (option.get_expected_min() > 0) form += ' ' + italic(option.get_type_name());
  }
  return ".TP\n" + form + '\n' + roff_text(option.get_description()) + ".\n";
}

std::string command_section(const CLI::App& command) {
  std::string heading = "sluice " + command.get_name();
  std::string entries;
  for (const CLI::Option* option : command.get_options()) {
    const std::string name = option->get_name();
    if (name == "--help" || name == "--log-level") continue;
    if (option->get_positional()) {
      heading += option->get_required() ? ' ' + name : " [" + name + ']';
      if (option->get_items_expected_max() > 1) heading += "...";
    }
    entries += option_entry(*option);
  }
  return ".SS " + roff_text(heading) + '\n' + roff_text(command.get_description()) + ".\n" +
         entries;
}

}  // namespace

std::string man_page(const CLI::App& app) {
  std::string page(kOpening);
  for (const CLI::App* command : app.get_subcommands({})) page += command_section(*command);
  return page += kClosing;
}

}  // namespace sluice::cli
