#include "executor/ranks/fault.h"

#include <new>
#include <sstream>

#include "base/fail.h"

namespace sluice {

Fault Fault::of(const std::exception_ptr& failure) {
  if (!failure) return {};
  try {
    std::rethrow_exception(failure);
  } catch (const InvalidProgram& error) {
    return {kInvalidProgram, error.what()};
  } catch (const InvalidInput& error) {
    return {kInvalidInput, error.what()};
  } catch (const Deadlock& error) {
    return {kDeadlock, error.what()};
  } catch (const TimedOut& error) {
    return {kTimedOut, error.what()};
  } catch (const Cancelled& error) {
    return {kCancelled, error.what()};
  } catch (const std::bad_alloc&) {
    return {kRunError, "out of memory"};
  } catch (const std::exception& error) {
    return {kRunError, error.what()};
  }
}

std::exception_ptr Fault::exception() const {
  switch (kind) {
    case kNone:
      return nullptr;
    case kInvalidProgram:
      return std::make_exception_ptr(InvalidProgram(message));
    case kInvalidInput:
      return std::make_exception_ptr(InvalidInput(message));
    case kDeadlock:
      return std::make_exception_ptr(Deadlock(message));
    case kTimedOut:
      return std::make_exception_ptr(TimedOut(message));
    case kCancelled:
      return std::make_exception_ptr(Cancelled(message));
    case kRunError:
      break;
  }
  return std::make_exception_ptr(RunError(message));
}

Fault Fault::on_rank(int rank) const {
  Fault named{kind};
  std::istringstream lines(message);
  for (std::string line; std::getline(lines, line);) {
    named.message += fmt::format("{}rank {}: {}", named.message.empty() ? "" : "\n", rank, line);
  }
  return named;
}

Fault Fault::heard_from(int rank) const {
  if (kind == kCancelled) return {kind, fmt::format("the run was cancelled on rank {}", rank)};
  std::string_view cause = std::string_view(message).substr(0, message.find('\n'));
  if (cause.starts_with("error: ")) cause.remove_prefix(cause.find(' ') + 1);
  return {kind, fmt::format("error: stopped by rank {}: {}", rank, cause)};
}

}  // namespace sluice
