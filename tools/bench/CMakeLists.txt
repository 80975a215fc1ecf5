# What tools/bench/run needs beside the command.
add_executable(latency latency.cc)
target_link_libraries(latency PRIVATE sluice::sluice)

add_executable(host_channel host_channel.cc)
target_link_libraries(host_channel PRIVATE sluice::sluice)

add_executable(cpp_blocks cpp_blocks.cc)
target_link_libraries(cpp_blocks PRIVATE sluice::sluice)

add_executable(boost_channels peers/boost_channels.cc)
target_link_libraries(boost_channels PRIVATE Boost::fiber Boost::context)
target_compile_definitions(boost_channels PRIVATE NDEBUG)

add_executable(onednn_matmul peers/onednn_matmul.cc)
target_link_libraries(onednn_matmul PRIVATE sluice_dnnl $<$<BOOL:${SLUICE_DNNL_OPENMP}>:-l:${SLUICE_DNNL_OPENMP}>
                                            Threads::Threads)

add_executable(loader loader.cc)
target_link_libraries(loader PRIVATE sluice::sluice)

add_executable(mixed mixed.cc)
target_link_libraries(mixed PRIVATE sluice::sluice)

if(TARGET sluice_mpi)
  add_executable(link link.cc)
  target_link_libraries(link PRIVATE sluice::mpi)
endif()
