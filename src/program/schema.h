// The classes that protoc makes of proto/sluice/program.proto.
#pragma once

#include "sluice/own/program.pb.h"

// proto/CMakeLists.txt says why they have a package of their own.
namespace sluice {
namespace proto = own;
}
