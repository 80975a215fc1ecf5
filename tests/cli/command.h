// Runs the real command in a scratch folder.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "support/outcome.h"
#include "support/scratch.h"

namespace sluice {

using Arguments = std::vector<std::string>;

struct Ended {
  int status;  // Negative for the signal that killed it.
  std::string out;
  std::string err;
};

// Files to use in the place of standard output and error.
struct Redirects {
  std::string out;
  std::string err;
};

class Process {
 public:
  Process(const Scratch& folder, Arguments arguments, const Redirects& to = {},
          const char* program = SLUICE_COMMAND) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("cannot make a pipe");
    out_ = ends[0];
    const std::string err = to.err.empty() ? logs_ / "err" : to.err;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, folder.folder().c_str());
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    if (!to.out.empty())
      posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, to.out.c_str(), O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(),
                                     O_WRONLY | O_CREAT | O_NOCTTY, 0600);
    arguments.insert(arguments.begin(), program);
    std::vector<char*> argv;
    for (std::string& argument : arguments) argv.push_back(argument.data());
    argv.push_back(nullptr);
    const int error = ::posix_spawn(&id_, argv[0], &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    ::close(ends[1]);
    if (error != 0) throw Error("cannot start " + arguments[0]);
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    close_output();
    if (id_ == 0) return;
    send(SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }

  void send(int signal) const { ::kill(id_, signal); }
  void close_output() {
    if (out_ >= 0) ::close(std::exchange(out_, -1));
  }

  std::string read_line() const {
    std::string line;
    for (char c = 0; ::read(out_, &c, 1) == 1 && c != '\n';) line += c;
    return line;
  }

  // Does not wait.
  bool has_ended() const {
    siginfo_t info{};
    return ::waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
  }
  std::string errors_so_far() const { return file_bytes(logs_ / "err"); }

  // Leaves the output unread.
  int status() {
    int status = 0;
    ::waitpid(std::exchange(id_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

  Ended wait() {
    std::string out;
    std::array<char, 4096> piece{};
    for (ssize_t got = 0; (got = ::read(out_, piece.data(), piece.size())) > 0;)
      out.append(piece.data(), got);
    return {status(), out, file_bytes(logs_ / "err")};
  }

 private:
  Scratch logs_;
  pid_t id_ = 0;
  int out_ = -1;
};

class CommandTest : public testing::Test {
 protected:
  Ended sluice(const Arguments& arguments, const Redirects& to = {}) const {
    return Process(scratch_, arguments, to).wait();
  }

  // Standard output, of a run that must end well.
  std::string output(const Arguments& arguments) const {
    const Ended ended = sluice(arguments);
    EXPECT_EQ(ended.status, 0) << ended.err;
    return ended.out;
  }

  testing::AssertionResult fails(const Arguments& arguments, int status,
                                 const std::string& part) const {
    const Ended ended = sluice(arguments);
    if (ended.status == status && ended.out.empty()) return says(ended.err, part);
    return testing::AssertionFailure()
           << "status " << ended.status << ": " << ended.out << ended.err;
  }

  // Runs a shell command line in the scratch folder, where `sluice` is the command under test.
  Ended shell(const std::string& line) const {
    const std::string script = "cd '" + scratch_.folder() +
                               "'; sluice() { '" SLUICE_COMMAND "' \"$@\"; }\n(" + line +
                               "\n) >shell.out 2>shell.err";
    const int status = std::system(script.c_str());
    return {WEXITSTATUS(status), file_bytes(scratch_ / "shell.out"),
            file_bytes(scratch_ / "shell.err")};
  }

  // Writes p.pbtxt, a program whose main has these fields.
  void write_main(const std::string& fields) const {
    scratch_.write("p.pbtxt", "blocks { name: \"main\"\n" + fields + "\n}");
  }

  static std::string example(const std::string& name) {
    return SLUICE_SOURCE_DIR "/programs/" + name + ".pbtxt";
  }
  static std::string source_example(const std::string& name) {
    return SLUICE_SOURCE_DIR "/programs/" + name + ".sl";
  }

  Scratch scratch_;
};

}  // namespace sluice
