// RUN: meshc-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{unsupported element type 'f64'}}
!t = !named.tensor<f64[a=2]>

// -----

// expected-error @below {{the size of "a" must be positive}}
!t = !named.tensor<f32[a=0]>

// -----

// expected-error @below {{the size of "a" must be positive}}
!t = !named.tensor<f32[a=-2]>

// -----

// expected-error @below {{"a" is repeated}}
!t = !named.tensor<f32[a=2, a=3]>

// -----

// expected-error @below {{expected '='}}
!t = !named.tensor<f32[a]>
