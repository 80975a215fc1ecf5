#include "sluice/communicator.h"

namespace sluice {

Communicator Communicator::world() { return {}; }

int Communicator::rank() const { return 0; }

int Communicator::rank_count() const { return 1; }

void Communicator::refuse_run(const std::exception_ptr& cause) const {
  std::rethrow_exception(cause);
}

}  // namespace sluice
