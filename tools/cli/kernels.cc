// sluice kernels
#include "sluice/kernels.h"

#include "commands.h"
#include "console.h"
#include "sluice/inspect.h"

namespace sluice::cli {
namespace {

constexpr std::string_view kReferenceHeading = R"(# Kernels

This page is the output of `sluice kernels --markdown`. A signature has the arguments, then `;` and
the attributes with their defaults. `?` marks what may be left out, and `...` any number of arguments.

| An argument marked | Is |
|---|---|
| `any`, `number`, `float` | A tensor of any dtype, of integers or floats, or of floats; all such arguments of one op share a dtype |
| `tensor`, or a dtype | A tensor with a dtype of its own |
| `integers` | A tensor of any integer dtype |
| `integer`, `real`, `text` | A scalar: an integer, any number, or a STRING |
| `list`, `item` | A list, and a tensor or channel of the type that it holds |
| `resource<KIND>` | A resource, which stays in its variable |
| `value` | Anything |

A kernel that blocks runs on an ordinary thread, so it holds up no worker. One with effects is run
exactly as written. The results of any other follow from its arguments and attributes and, where its
effects are "reads the run", from the seed and the rank.

| Kernel | What it does | Gradient | Blocks | Effects |
|---|---|---|---|---|
)";

std::string escaped_in_cell(const std::string& text, std::string_view special) {
  std::string cell;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) cell += '\\';
    cell += c == '\n' ? ' ' : c;
  }
  return cell;
}

const char* effects_cell(Effects effects) {
  return effects == Effects::kAny ? "yes" : effects == Effects::kReadsRun ? "reads the run" : "";
}

std::string markdown_row(const KernelSummary& kernel) {
  return "| `" + escaped_in_cell(kernel.signature, "|") + "` | " +
         escaped_in_cell(kernel.doc, "|<*\\") + " | " + (kernel.has_gradient ? "yes" : "") + " | " +
         (kernel.blocking ? "yes" : "") + " | " + effects_cell(kernel.effects) + " |\n";
}

std::string plain_entry(const KernelSummary& kernel) {
  return kernel.signature + (kernel.has_gradient ? " [gradient]" : "") +
         (kernel.blocking ? " [blocks]" : "") + (kernel.doc.empty() ? "" : "\n    " + kernel.doc) +
         '\n';
}

}  // namespace

int kernels_command(const std::vector<std::string>& plugins, bool markdown) {
  std::string text(markdown ? kReferenceHeading : "");
  for (const KernelSummary& kernel : list_kernels(load_plugins(plugins))) {
    text += markdown ? markdown_row(kernel) : plain_entry(kernel);
  }
  write_output(text);
  return kDone;
}

}  // namespace sluice::cli
