// What a host can learn from a snapshot without resuming it.
#include <algorithm>

#include "base/fail.h"
#include "executor/snapshot/folder.h"
#include "executor/snapshot/state.h"
#include "program/body.h"
#include "program/descs.h"
#include "sluice/executor.h"

namespace sluice {
namespace {

std::optional<SnapshotReader> newest_in(const std::filesystem::path& folder) {
  if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored)) return std::nullopt;
  // Resuming warns of the same damaged snapshots.
  return SnapshotFolder(folder).open_newest([](const std::string& /*warning*/) {});
}

}  // namespace

SavedChannel host_side_of(const proto::Snapshot::Channel& saved) {
  const proto::Snapshot::HostSide& host = saved.host();
  SavedChannel channel{host.name(),   from_desc(host.type()), saved.capacity(),
                       host.is_fed(), host.to_run(),          host.from_run()};
  constexpr int64_t kMostMessages = int64_t{1} << 62;
  if (channel.type.kind() != Type::Kind::kChannel ||
      std::min(channel.to_run, channel.from_run) < 0 ||
      std::max(channel.to_run, channel.from_run) > kMostMessages) {
    fail("a channel of the host's is damaged");
  }
  return channel;
}

std::vector<SavedChannel> host_channels_in(const proto::Snapshot& snapshot) {
  std::vector<SavedChannel> channels;
  for (const proto::Snapshot::Channel& saved : snapshot.channels()) {
    if (saved.has_host()) channels.push_back(host_side_of(saved));
  }
  std::ranges::sort(channels, {}, [](const SavedChannel& channel) {
    return std::tuple(!channel.is_fed, std::string_view(channel.name));
  });
  return channels;
}

Program saved_program(const std::filesystem::path& folder) {
  std::optional<SnapshotReader> reader = newest_in(folder);
  if (!reader) fail<InvalidInput>("{}: there is no complete snapshot there", folder.string());
  return ProgramBody::make(std::move(*reader->data.message.mutable_program()));
}

std::vector<SavedChannel> saved_channels(const std::filesystem::path& folder) {
  const std::optional<SnapshotReader> reader = newest_in(folder);
  try {
    return reader ? host_channels_in(reader->data.message) : std::vector<SavedChannel>();
  } catch (const Error& error) {
    fail<InvalidInput>("{}: {}", folder.string(), error.what());
  }
}

}  // namespace sluice
