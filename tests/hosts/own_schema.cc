// A host that compiles sluice's installed schema, with whichever protobuf it has.
#include <google/protobuf/text_format.h>

#include <stdexcept>

#include "sluice/program.h"
#include "sluice/program.pb.h"

void use_other_libraries() {
  sluice::proto::ProgramDesc written;
  written.add_blocks()->set_name("main");
  const auto program =
      sluice::Program::parse(written.SerializeAsString(), sluice::Program::Format::kBinary);
  sluice::proto::ProgramDesc read;
  if (!google::protobuf::TextFormat::ParseFromString(program.serialize(), &read) ||
      read.blocks(0).name() != "main") {
    throw std::runtime_error("the host's protobuf read another program");
  }
}
