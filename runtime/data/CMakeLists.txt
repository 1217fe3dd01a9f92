if(NOT MESHC_MINIMAL)
  include(plugins/plugins.cmake)
endif()
target_link_libraries(meshc_runtime PRIVATE ${CMAKE_DL_LIBS})
target_sources(meshc_runtime PRIVATE
  block_shuffle.cc
  choose_reader.cc
  data_files.cc
  dataset.cc
  feeder.cc
  holdout.cc
  indexed_table.cc
  inspect.cc
  open_files.cc
  run_cache.cc
  synthetic_source.cc
  table_reader.cc
  tokenizer.cc
  workbench.cc
  formats/byte_tokens.cc
  formats/formats.cc
  formats/megatron.cc
  formats/plugins.cc
  formats/safetensors_source.cc
  formats/safetensors_table.cc
  formats/text_table.cc
  recipes/event_rows.cc
  recipes/filler.cc
  recipes/masking.cc
  recipes/padded_rows.cc
  recipes/recipe.cc
  recipes/row_file.cc
  recipes/row_source.cc
  recipes/sentence_rows.cc
  recipes/side_columns.cc
  recipes/stream_source.cc
  recipes/streams.cc
  recipes/token_file.cc)
