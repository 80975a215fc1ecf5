// Stands for other versions of protobuf, oneDNN, spdlog and Boost.Fiber: functions of the same
// names, which sluice must never call. tests/hosts/beside_conda_forge tries the real ones.
#include <cstdio>
#include <cstdlib>

#define OTHER_VERSION_OF(name)                             \
  void other##name() asm(#name);                           \
  void other##name() {                                     \
    std::fputs("sluice called the host's " #name, stderr); \
    std::abort();                                          \
  }

OTHER_VERSION_OF(_ZN6google8protobuf23ShutdownProtobufLibraryEv)
OTHER_VERSION_OF(_ZN6google8protobuf14DescriptorPool14generated_poolEv)
OTHER_VERSION_OF(_ZN6google8protobuf10TextFormat6ParserC1Ev)
OTHER_VERSION_OF(_ZN5boost6fibers7context6activeEv)
OTHER_VERSION_OF(_ZN6spdlog6logger9set_levelENS_5level10level_enumE)
OTHER_VERSION_OF(dnnl_sgemm)
OTHER_VERSION_OF(dnnl_engine_create)

void use_other_libraries() {}
