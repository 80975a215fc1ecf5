#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)
namespace sluice {

/// The base of everything that sluice throws. what() is a whole message, ready to show.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The program does not parse or verify, or a builder was misused. Nothing ran.
class InvalidProgram : public Error {
 public:
  using Error::Error;
};

/// A feed, option or data file is missing or wrong.
class InvalidInput : public Error {
 public:
  using Error::Error;
};

/// A block failed. The message names the block and the op.
class RunError : public Error {
 public:
  using Error::Error;
};

/// The entry block can never end. The message says who waits for what.
class Deadlock : public Error {
 public:
  using Error::Error;
};

/// The run outlasted RunOptions::timeout. The message says where each block was.
class TimedOut : public Error {
 public:
  using Error::Error;
};

/// The run was stopped by Run::cancel() or Run::save_and_stop().
class Cancelled : public Error {
 public:
  using Error::Error;
};

}  // namespace sluice
#pragma GCC visibility pop
