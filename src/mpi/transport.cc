// The only file that calls MPI.
#include "executor/ranks/transport.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "sluice/error.h"
#include "sluice/mpi.h"

namespace sluice {
namespace {

void check(int code, std::optional<int> peer = {}) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw Error("MPI failed" + (peer ? " in a transfer with rank " + std::to_string(*peer) : "") +
              ": " + text.data());
}

bool is_true(int (*query)(int*)) {
  int flag = 0;
  check(query(&flag));
  return flag != 0;
}

void check_usable(MPI_Comm communicator) {
  if (!is_true(MPI_Initialized) || is_true(MPI_Finalized)) {
    throw InvalidInput("MPI has not been initialised, or has been finalised");
  }
  int level = 0;
  check(MPI_Query_thread(&level));
  if (level < MPI_THREAD_SERIALIZED) {
    throw InvalidInput("sluice needs MPI_Init_thread to grant MPI_THREAD_SERIALIZED or higher");
  }
  int joins_two_groups = 0;
  if (communicator != MPI_COMM_NULL) check(MPI_Comm_test_inter(communicator, &joins_two_groups));
  if (communicator == MPI_COMM_NULL || joins_two_groups != 0) {
    throw InvalidInput("the MPI communicator is null, or an intercommunicator");
  }
}

// mpirun binds ranks to cores, to sockets or not at all, depending on how many there are.
int count_ranks_on_these_cores(MPI_Comm communicator) {
  MPI_Comm machine = MPI_COMM_NULL;
  int neighbours = 0;
  check(MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  check(MPI_Comm_size(machine, &neighbours));
  cpu_set_t own{};
  sched_getaffinity(0, sizeof(own), &own);
  std::vector<cpu_set_t> all(neighbours);
  check(MPI_Allgather(&own, sizeof(own), MPI_BYTE, all.data(), sizeof(own), MPI_BYTE, machine));
  check(MPI_Comm_free(&machine));
  const auto overlaps = [&](cpu_set_t other) {
    CPU_AND(&other, &other, &own);
    return CPU_COUNT(&other) > 0;
  };
  return std::max<int>(std::ranges::count_if(all, overlaps), 1);
}

// Before version 5, Open MPI aborts the job when a second process joins as the same rank. So the
// first leaves a mark in the launcher's own folder, which is removed with the job.
void refuse_to_join_twice() {
#if defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION < 5
  const char* folder = std::getenv("PMIX_SERVER_TMPDIR");
  const char* job = std::getenv("PMIX_NAMESPACE");
  const char* rank = std::getenv("PMIX_RANK");
  if (folder == nullptr || job == nullptr || rank == nullptr) return;
  const std::string mark = std::string(folder) + "/sluice-joined." + job + "." + rank;
  const int file = ::open(mark.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
  if (file >= 0) {
    ::close(file);
  } else if (errno == EEXIST) {
    throw InvalidInput(std::string("another process has already run as rank ") + rank +
                       " of this launch, and Open MPI 4 lets each rank start MPI only once; give "
                       "each run an mpirun of its own, or use Open MPI 5");
  }
#endif
}

class MpiTransport final : public Transport {
 public:
  MpiTransport(MPI_Comm communicator, bool owns_mpi) : owns_mpi_(owns_mpi) {
    check_usable(communicator);
    check(MPI_Comm_dup(communicator, &communicator_));
    check(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN));
    check(MPI_Comm_rank(communicator_, &rank));
    check(MPI_Comm_size(communicator_, &rank_count));
    ranks_on_these_cores = count_ranks_on_these_cores(communicator_);
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  ~MpiTransport() override {
    int finalized = 0;
    MPI_Finalized(&finalized);
    // MPI_Comm_free and MPI_Finalize may wait for every rank.
    if (lost || finalized != 0) return;
    MPI_Comm_free(&communicator_);
    if (owns_mpi_) MPI_Finalize();
  }

  Request send(int to, Lane lane, std::span<const std::byte> bytes) override {
    MPI_Request request{};
    check(MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, to,
                    static_cast<int>(lane), communicator_, &request),
          to);
    return opaque(request);
  }

  Request receive(int from, Lane lane, std::span<std::byte> bytes) override {
    MPI_Request request{};
    check(MPI_Irecv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, from,
                    static_cast<int>(lane), communicator_, &request),
          from);
    return opaque(request);
  }

  bool done(Request& handle) override {
    MPI_Request request{};
    std::memcpy(static_cast<void*>(&request), &handle, kRequestBytes);
    int finished = 0;
    const int code = MPI_Test(&request, &finished, MPI_STATUS_IGNORE);
    handle = opaque(request);
    check(code);
    return finished != 0;
  }

  std::optional<Arrival> probe(std::optional<int> from, Lane lane) override {
    MPI_Status status{};
    int found = 0;
    check(MPI_Iprobe(from.value_or(MPI_ANY_SOURCE), static_cast<int>(lane), communicator_, &found,
                     &status),
          from);
    if (found == 0) return std::nullopt;
    int bytes = 0;
    check(MPI_Get_count(&status, MPI_BYTE, &bytes));
    return Arrival{status.MPI_SOURCE, static_cast<size_t>(bytes)};
  }

 private:
  // It is a pointer in Open MPI, and an int in MPICH.
  static constexpr size_t kRequestBytes = sizeof(MPI_Request);
  static_assert(kRequestBytes <= sizeof(Request));

  static Request opaque(MPI_Request request) {
    Request handle{};
    std::memcpy(&handle, static_cast<void*>(&request), kRequestBytes);
    return handle;
  }

  MPI_Comm communicator_ = MPI_COMM_NULL;
  const bool owns_mpi_;
};

}  // namespace

Communicator from_mpi(MPI_Comm communicator) {
  return Transport::wrap(std::make_shared<MpiTransport>(communicator, false));
}

extern "C" void sluice_mpi_join_world(Communicator& world) {
  const bool owns_mpi = !is_true(MPI_Initialized);
  int level = 0;
  if (owns_mpi) {
    refuse_to_join_twice();
    // With more ranks than cores, Open MPI would yield in every poll. The exchange sleeps instead.
    ::setenv("OMPI_MCA_mpi_yield_when_idle", "0", 0);
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level));
  }
  world = Transport::wrap(std::make_shared<MpiTransport>(MPI_COMM_WORLD, owns_mpi));
}

}  // namespace sluice
