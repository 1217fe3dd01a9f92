# An object library, so that the built-ins register themselves and loaded models find the layers.
add_library(meshc_models OBJECT
  bert.cc classes.cc conv_layers.cc experts.cc gpt2.cc layers.cc llama.cc llama_family.cc metrics.cc
  next_item.cc optimizers.cc recommenders.cc recurrence.cc resnet.cc rotary.cc t5.cc)
target_include_directories(meshc_models PUBLIC include)
target_link_libraries(meshc_models PUBLIC meshc_ir_include_meshc)

# The examples are compiled by meshc itself; this proves that they need only the public headers.
add_library(meshc_examples OBJECT
  calibration.cc examples/classifier.cc examples/cnn.cc examples/dpo.cc examples/lstm.cc
  examples/two_layer.cc examples/unet.cc)
target_link_libraries(meshc_examples PRIVATE meshc_models)
