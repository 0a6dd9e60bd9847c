add_library(tw_translate STATIC caps.c translate.c
  ptx/body.c ptx/declare.c ptx/lexer.c ptx/module.c ptx/number.c ptx/variables.c
  front/address.c front/barrier.c front/bits.c front/builtin.c front/compare.c front/control.c front/convert.c
  front/copy.c front/cube.c front/float.c front/fragment.c front/frame.c front/heap.c front/integer.c
  front/kernel.c front/matrix.c front/mbarrier.c front/memory.c front/operand.c front/plan.c front/product.c
  front/repeat.c front/routine.c front/sample.c
  front/special.c front/statement.c front/surface.c front/texel.c front/texture.c front/video.c front/warp.c
  ir/build.c ir/flow.c ir/fold.c ir/ir.c ir/lanes.c ir/loops.c ir/print.c ir/promote.c ir/range.c ir/simplify.c
  ir/spread.c ir/validate.c
  lower/approximate.c lower/arms.c lower/atomics.c lower/exits.c lower/floats.c lower/frame.c lower/fuse.c
  lower/integers.c lower/meetings.c lower/leftovers.c lower/memory.c lower/named.c lower/overflow.c lower/polling.c lower/races.c
  lower/regions.c lower/rounds.c lower/signals.c lower/soft.c lower/spaces.c lower/sync.c lower/threads.c lower/tiles.c lower/warps.c
  print/confine.c print/opencl.c print/opencl_nvidia.c print/outline.c print/procedures.c print/scopes.c print/spirv.c
  print/spirv_matrix.c print/spirv_memory.c print/spirv_value.c print/spirv_words.c print/structure.c)
target_link_libraries(tw_translate PUBLIC tw_common m Threads::Threads)

pkg_check_modules(DECOMPRESSORS REQUIRED IMPORTED_TARGET GLOBAL libzstd liblz4)

add_library(tw_unpack STATIC unpack.c)
target_link_libraries(tw_unpack PUBLIC tw_common PRIVATE PkgConfig::DECOMPRESSORS)
