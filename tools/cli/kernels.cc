// sluice kernels
#include "sluice/kernels.h"

#include "commands.h"
#include "console.h"
#include "sluice/inspect.h"

namespace sluice::cli {
namespace {

constexpr std::string_view kReferenceHeading = R"(# Kernels

A kernel is a computation that a program calls by name. `sluice kernels NAME` prints one entry, and
`sluice kernels --markdown` writes this page. A signature lists the arguments, then `;` and the
attributes with their defaults. `?` marks what is optional, and `...` any number of arguments.

| An argument marked | Is |
|---|---|
| `any`, `number`, `float` | A tensor of any dtype, of integers or floats, or of floats; all such arguments of one op share a dtype |
| `tensor`, or a dtype | A tensor with a dtype of its own |
| `integers` | A tensor of any integer dtype |
| `integer`, `real`, `text` | A scalar: an integer, any number, or a STRING |
| `list`, `item` | A list, and a tensor or channel of the type that it holds |
| `resource<KIND>` | A resource, which stays in its variable |
| `value` | Anything |

A kernel marked "Blocks" runs on an ordinary thread, so that it holds up no worker. A kernel marked
"Effects" is never removed, merged or moved by the optimizer. Any other kernel's results depend only
on its arguments and attributes; "reads the run" means that they also depend on the seed and the rank.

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

int kernels_command(const KernelsFlags& flags) {
  const Kernels kernels = load_plugins(flags.plugins);
  std::vector<KernelSummary> chosen;
  chosen.reserve(flags.names.size());
  for (const std::string& name : flags.names) chosen.push_back(find_kernel(kernels, name));
  if (flags.names.empty()) chosen = list_kernels(kernels);

  std::string text(flags.markdown ? kReferenceHeading : "");
  for (const KernelSummary& kernel : chosen) {
    text += flags.markdown ? markdown_row(kernel) : plain_entry(kernel);
  }
  write_output(text);
  return kDone;
}

}  // namespace sluice::cli
