#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "compiler/views/labels.h"
#include "compiler/views/topology.h"
#include "sluice/inspect.h"

namespace sluice {
namespace {

// One line of a label. Graphviz reads both backslash escapes and HTML entities there.
std::string dot_text(std::string_view text) {
  std::string escaped;
  for (const char c : abridged(text)) {
    if (c == '&') {
      escaped += "&amp;";
    } else if (c == '"' || c == '\\') {
      escaped += {'\\', c};
    } else if (static_cast<unsigned char>(c) < ' ' || c == '\x7F') {
      escaped += fmt::format("\\\\x{:02x}", static_cast<int>(c));
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string dot_channel_label(const std::vector<Topology::Creation>& creations) {
  constexpr size_t kMostLabelLines = 6;
  if (creations.empty()) return "from the host";
  std::vector<std::string> lines;
  const auto add_some = [&](const auto& items, auto text_of) {
    const size_t shown = std::min(items.size(), kMostLabelLines);
    for (size_t i = 0; i < shown; ++i) lines.push_back(text_of(items[i]));
    if (shown < items.size()) lines.push_back(fmt::format("and {} more", items.size() - shown));
  };
  add_some(creations, [](const Topology::Creation& made) {
    if (made.capacity.empty()) return dot_text(made.name) + ", from the host";
    return dot_text(made.name) + ", capacity " + dot_text(made.capacity);
  });
  add_some(creations[0].type.elements(),
           [](const Type& type) { return dot_text(to_string(type)); });
  return join(lines, "\\n");
}

std::string dot_edges(size_t actor, size_t channel, const Topology::Traffic& traffic) {
  std::vector<std::string> ways;
  if (traffic.moves) ways.emplace_back("move");
  if (traffic.copies) ways.emplace_back("copy");
  if (traffic.signals) ways.emplace_back("signal");
  const bool sends = !ways.empty();
  if (traffic.closes) ways.emplace_back("close");
  std::string text;
  if (!ways.empty()) {
    text = fmt::format("  b{} -> c{} [label=\"{}\"{}];\n", actor, channel, join(ways, "\\n"),
                       sends ? "" : ", style=dotted");
  }
  if (traffic.receives) text += fmt::format("  c{} -> b{};\n", channel, actor);
  return text;
}

}  // namespace

std::string to_dot(const Program& program, std::string_view entry) {
  const Compiled compiled = compile(program, /*optimize=*/false);
  program.params(entry);  // Throws if there is no such block.
  const Topology topology =
      find_topology(compiled, compiled.plan->block_index.at(std::string(entry)));
  std::string text = R"(digraph program {
  graph [rankdir=LR, nodesep=0.4, ranksep=0.3];
  edge [fontname=Helvetica, fontsize=10];
  node [fontname=Helvetica, fontsize=13, style=filled, fillcolor="#cfe2f7"];
)";
  for (size_t i = 0; i < topology.actors.size(); ++i) {
    const Topology::Actor& actor = topology.actors[i];
    text += fmt::format("  b{} [label=\"{}\", shape={}];\n", i, dot_text(actor.name),
                        actor.many ? "box3d" : "box");
  }
  text += "  node [fontsize=10, shape=box, style=\"filled,rounded\", fillcolor=\"#fdf3d0\"];\n";
  for (size_t i = 0; i < topology.channels.size(); ++i) {
    text += fmt::format("  c{} [label=\"{}\"];\n", i, dot_channel_label(topology.channels[i]));
  }
  for (const auto& [ends, traffic] : topology.traffic) {
    text += dot_edges(ends.first, ends.second, traffic);
  }
  // The messages decide the layout, so that a pipeline reads from left to right.
  text += "  edge [style=dashed, color=gray65, arrowhead=open, constraint=false];\n";
  for (const auto& [from, to] : topology.starts) text += fmt::format("  b{} -> b{};\n", from, to);
  return text + "}\n";
}

}  // namespace sluice
