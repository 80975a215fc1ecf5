// sluice inside other people's processes. host.cc has their habits.
#include <boost/core/demangle.hpp>
#include <gmock/gmock.h>
#include <sched.h>

#include <filesystem>
#include <regex>
#include <set>
#include <sstream>

#include "cli/command.h"

namespace sluice {
namespace {

class GuestTest : public CommandTest {
 protected:
  // All that the host wrote, and then its exit status.
  std::string host(const std::string& name, const std::string& habit,
                   const std::string& environment = "") const {
    const Ended ended = shell(environment + " '" SLUICE_HOSTS "/host_" + name + "' " + habit);
    return ended.out + ended.err + std::to_string(ended.status);
  }
};

TEST_F(GuestTest, OtherVersionsOfItsLibrariesMayBeLinkedFirstOrLast) {
  EXPECT_EQ(host("others_first", "compute"), "ok\n0");
  EXPECT_EQ(host("others_last", "compute"), "ok\n0");
}

TEST_F(GuestTest, ItAllocatesWithTheHostsOperatorNew) {
  EXPECT_EQ(host("own_allocator", "compute"), "ok\n0");
}

TEST_F(GuestTest, TheHostMayCompileTheSchemaWithTheSameProtobuf) {
  EXPECT_EQ(host("own_schema", "compute"), "ok\n0");
}

TEST_F(GuestTest, TheHostMayUseTheSameOneDnn) {
  EXPECT_EQ(host("own_onednn", "compute"), "ok\n0");
  EXPECT_EQ(host("own_onednn", "return_while_running"), "ok\n0");
  EXPECT_EQ(host("own_onednn", "exit_on_another_thread"), "ok\n0");
}

#ifdef SLUICE_HAS_UNSANITIZED_HOSTS
TEST_F(GuestTest, TheHostMayLinkTheCxxLibraryStatically) {
  EXPECT_EQ(host("static_cxx", "compute"), "ok\n0");
  EXPECT_EQ(host("of_plugin", "'" SLUICE_HOSTS "/libstatic_cxx_plugin.so' compute"), "ok\n0");
  EXPECT_EQ(host("static_cxx", "return_while_running"), "ok\n0");
}

TEST_F(GuestTest, OtherVersionsBesideAStaticCxxLibraryNeedItHidden) {
  EXPECT_TRUE(says(host("static_cxx_and_others", "compute"), "--exclude-libs,libstdc++.a"));
  EXPECT_EQ(host("hidden_cxx_and_others", "compute"), "ok\n0");
}

TEST_F(GuestTest, TheHostAloneMayHaveAddressSanitizer) {
  EXPECT_EQ(host("sanitized", "throw"), "ok\n0");
}

TEST_F(GuestTest, WhatALiveExecutorHoldsIsNotReportedAsLeaked) {
  EXPECT_EQ(host("sanitized", "keep_executor"), "ok\n0");
  EXPECT_EQ(host("sanitized", "exit_on_another_thread"), "ok\n0");
}
#endif

TEST_F(GuestTest, ItsThreadsGetEveryCoreThoughOpenMpBindsThreads) {
  cpu_set_t mask;
  sched_getaffinity(0, sizeof(mask), &mask);
  std::string all_cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) all_cores += std::to_string(core) + " ";
  }
  const std::string unbound = host("plain", "cores");
  EXPECT_THAT(unbound, testing::EndsWith(" " + std::to_string(CPU_COUNT(&mask)) + " ok\n0"));
  for (const std::string& setting : Arguments{"OMP_PROC_BIND=true", "OMP_PLACES=threads",
                                              "GOMP_CPU_AFFINITY='" + all_cores + "'"}) {
    EXPECT_EQ(host("plain", "cores", setting), unbound) << setting;
    EXPECT_EQ(host("openmp", "cores", setting), unbound) << setting;
  }
}

TEST_F(GuestTest, TheHostKeepsItsNumberOfOpenMpThreads) {
  EXPECT_EQ(host("openmp", "openmp_threads"), "ok\n0");
}

TEST_F(GuestTest, TheHostMayExitWhileARunMultipliesMatrices) {
  EXPECT_EQ(host("plain", "return_while_running"), "ok\n0");
  EXPECT_EQ(host("plain", "exit_on_another_thread"), "ok\n0");
}

TEST_F(GuestTest, TheHostMayRunAProgramWhileItExits) {
  EXPECT_EQ(host("plain", "run_at_exit"), "ok\n0");
}

TEST_F(GuestTest, AKernelOrACallbackMayCallExit) {
  for (const std::string place : {"kernel", "blocking", "callback"}) {
    EXPECT_EQ(host("plain", "exit_from " + place), "ok\n7") << place;
  }
}

// Slow, since the address sanitizer's allocator may be locked in the child.
TEST_F(GuestTest, SlowAChildOfForkIsRefusedTheOldExecutorAndMayMakeANewOne) {
  EXPECT_EQ(host("plain", "fork"), "ok\n0");
}

TEST_F(GuestTest, SlowAChildOfForkIsRefusedTheChannelsOfItsParentsRun) {
  EXPECT_EQ(host("plain", "fork_with_channels"), "ok\n0");
}

TEST_F(GuestTest, AChildOfForkThatReturnsFromAKernelEndsWithAMessage) {
  EXPECT_THAT(host("plain", "fork_in_kernel"),
              testing::AllOf(testing::StartsWith("ok\n"), testing::HasSubstr("_exit()")));
}

TEST_F(GuestTest, HeavyLibrariesAreLoadedOnlyWhenUsed) {
  write_main("");
  const std::string loaded = shell("LD_DEBUG=files sluice run p.pbtxt").err;
  EXPECT_TRUE(says(loaded, "libprotobuf"));
  for (const char* heavy : {"libdnnl", "libgomp", "libmpi", "libzip", "libjpeg", "libre2"})
    EXPECT_FALSE(says(loaded, heavy)) << heavy;
}

TEST_F(GuestTest, AMissingPartIsAnErrorThatNamesIt) {
  namespace fs = std::filesystem;
  for (const std::string missing : {"libsluice_core", "libsluice_onednn"}) {
    const Scratch copy;
    for (const fs::path& file : fs::directory_iterator(fs::path(SLUICE_LIBRARY).parent_path())) {
      const std::string name = file.filename();
      if (name.find(".so") != name.npos && !name.starts_with(missing)) fs::copy(file, copy / name);
    }
    const std::string front = copy / fs::path(SLUICE_LIBRARY).filename().string();
    EXPECT_THAT(host("plain", "compute", "LD_PRELOAD='" + front + "'"),
                testing::AllOf(testing::HasSubstr(missing), testing::EndsWith("\n1")));
  }
}

TEST_F(GuestTest, TheLibraryExportsOnlyWhatThePublicAndTheBindingsHeadersDeclare) {
  const auto words_of = [](const std::string& text) {
    const std::regex word(R"([A-Za-z_]\w*)");
    return std::set<std::string>(std::sregex_token_iterator(text.begin(), text.end(), word), {});
  };
  const std::set<std::string> declared =
      words_of(shell("cd '" SLUICE_SOURCE_DIR "' && cat $(find include -name '*.h') "
                     "src/builder/for_bindings.h src/builder/stages/loader.h | sed 's://.*::'")
                   .out);
  std::istringstream exported(shell("'" SLUICE_NM "' -Dj --defined-only '" SLUICE_LIBRARY "'").out);
  int count = 0;
  for (std::string mangled; std::getline(exported, mangled); ++count) {
    const std::string symbol = boost::core::demangle(mangled.c_str());
    EXPECT_THAT(symbol, testing::StartsWith("sluice::"));
    const std::string name =
        symbol.substr(0, std::min(symbol.find_first_of("([<"), symbol.find("operator")));
    EXPECT_THAT(words_of(name), testing::IsSubsetOf(declared)) << symbol;
  }
  EXPECT_GT(count, 100);
}

}  // namespace
}  // namespace sluice
