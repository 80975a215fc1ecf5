#include "sluice/communicator.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "base/fail.h"
#include "executor/ranks/greeting.h"
#include "executor/ranks/transport.h"

namespace sluice {
namespace {

// Returns 0 if a launcher started this process but does not give the number of ranks.
long launched_ranks() {
  // Open MPI's, other MPIs' and srun's. SLURM_NTASKS would be set in a plain batch script too.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* count = std::getenv(name)) return std::max(std::strtol(count, nullptr, 10), 1L);
  }
  return std::getenv("PMIX_RANK") == nullptr ? 1 : 0;
}

JoinWorld& load_mpi_component() {
  Dl_info here{};
  ::dladdr(reinterpret_cast<void*>(&load_mpi_component), &here);
  const auto file = std::filesystem::path(here.dli_fname).replace_filename(SLUICE_MPI_LIBRARY);
  // Open MPI's manual asks for RTLD_GLOBAL, since its own plugins look for its symbols there.
  void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = library == nullptr ? nullptr : ::dlsym(library, kJoinWorld);
  if (entry == nullptr) {
    fail<InvalidInput>(
        "this process was started as one of several ranks, but sluice's MPI component, which is "
        "built only where MPI is installed, cannot be loaded: {}",
        ::dlerror());
  }
  return *reinterpret_cast<JoinWorld*>(entry);
}

}  // namespace

Communicator Communicator::world() {
  Communicator world;
  const long launched = launched_ranks();
  if (launched == 1) return world;
  load_mpi_component()(world);
  if (launched != 0 && launched != world.rank_count()) {
    fail<InvalidInput>(
        "the launcher started {} ranks, but MPI joined {}; use the mpirun of the MPI that sluice "
        "was built with, or srun --mpi=pmix",
        launched, world.rank_count());
  }
  return world;
}

int Communicator::rank() const { return transport_ ? transport_->rank : 0; }

int Communicator::rank_count() const { return transport_ ? transport_->rank_count : 1; }

void Communicator::refuse_run(const std::exception_ptr& cause) const {
  if (!transport_) std::rethrow_exception(cause);
  const TransportTurn turn(*transport_);
  refuse_to_start(*transport_, cause);
}

}  // namespace sluice
