// The host application, and plugins as the command and the library load them.
#include <gmock/gmock.h>

#include "sluice/kernels.h"
#include "support/outcome.h"
#include "support/scratch.h"
#include "support/transcript.h"

namespace sluice {
namespace {

constexpr const char* kTextPlugin = SLUICE_EXAMPLES_DIR "/libtext_plugin.so";

TEST(HostServerTest, AnswersEachRequestOnceThoughItsRunIsStoppedAndResumedUnderLoad) {
  EXPECT_EQ(transcript_of("'" SLUICE_EXAMPLES_DIR "/host_server'"),
            "restarts = 10\nanswered = 16000\nrefused = 4000\nwrong = 0\nrepeated = 0\nlost = 0\n"
            "exit 0");
}

TEST(PluginTest, TheCommandRunsAProgramWithItsPluginAndNotWithout) {
  const std::string run = "cd '" SLUICE_EXAMPLES_DIR "' && ../sluice run '" SLUICE_SOURCE_DIR
                          "/programs/plugin/words.pbtxt'";
  EXPECT_EQ(transcript_of(run + " --plugin libtext_plugin.so"), "ids = [0, 1, 2, 3, 0, 1]\nexit 0");
  EXPECT_THAT(transcript_of(run),
              testing::AllOf(testing::HasSubstr("unknown kernel \"split_words\""),
                             testing::EndsWith("exit 2")));
}

TEST(PluginTest, TheCommandListsAPluginsKernels) {
  EXPECT_THAT(
      transcript_of("cd '" SLUICE_EXAMPLES_DIR "' && ../sluice kernels --plugin libtext_plugin.so"),
      testing::HasSubstr("\nsplit_words(text: text; shortest: int = 1)"));
}

TEST(PluginTest, WhatIsNoUsablePluginIsRefusedByNameAndAddsNothing) {
  const Scratch folder;
  const std::vector<std::pair<std::string, std::string>> cases{
      {folder / "missing.so", "missing.so: "},
      {folder.write("text.so", "not a library"), "text.so: "},
      {"libz.so.1", "./libz.so.1: "},
      {SLUICE_LIBRARY, "does not use SLUICE_PLUGIN"},
      {SLUICE_OTHER_RELEASE_PLUGIN, "compile it again"},
      {SLUICE_THROWING_PLUGIN, "no licence file"},
      {kTextPlugin, "\"split_words\" already"},
  };
  Kernels kernels = Kernels().load_plugin(kTextPlugin);
  for (const auto& entry : cases) {
    const std::string message = outcome_of<InvalidInput>([&] { kernels.load_plugin(entry.first); });
    EXPECT_TRUE(says(message, "cannot load the plugin \"" + entry.first + "\""));
    EXPECT_TRUE(says(message, entry.second));
  }
  EXPECT_NO_THROW(kernels.add("first", [] {}));
}

}  // namespace
}  // namespace sluice
