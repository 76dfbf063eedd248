site_name: savedflow
use_directory_urls: false # so that the site also opens from a disk
theme:
  name: material
  font: false # the site fetches nothing
  features: [content.code.copy, navigation.expand, navigation.footer, navigation.sections]
hooks: [scripts/docs_pages.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [scripts/docs_calls.py]
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Tutorial:
      - tutorial/first-model.md
      - tutorial/every-checkpoint.md
      - tutorial/pytorch.md
  - How-to:
      - Publish:
          - how-to/train-with-keras.md
          - how-to/fix-a-mismatch.md
          - how-to/check-a-version.md
          - how-to/follow-a-vocabulary.md
      - Serve:
          - how-to/serve.md
          - how-to/serve-with-triton.md
          - how-to/use-labels.md
          - how-to/roll-back.md
      - Automate:
          - how-to/run-a-pipeline.md
          - how-to/roll-out-in-stages.md
          - how-to/watch-many-models.md
          - how-to/use-flows.md
      - Store:
          - how-to/use-a-bucket.md
          - how-to/publish-what-changed.md
          - how-to/recover.md
      - Make and convert models:
          - how-to/convert.md
          - how-to/translate.md
          - how-to/write-a-model.md
  - Reference:
      - Interfaces:
          - reference/glossary.md
          - reference/commands.md
          - reference/python.md
          - reference/pipeline-file.md
      - Publishing:
          - reference/gates.md
          - reference/answers.md
          - reference/versions.md
          - reference/watching.md
      - TensorFlow and NumPy:
          - reference/tensorflow.md
          - reference/keras.md
          - reference/loading.md
          - reference/tracing.md
          - reference/ops.md
      - ONNX and PyTorch:
          - reference/onnx.md
          - reference/onnx-templates.md
          - reference/translation.md
      - Files:
          - reference/sources.md
          - reference/storage.md
          - reference/formats.md
  - Internals:
      - internals/architecture.md
      - internals/commits.md
      - internals/matching.md
      - internals/promises.md
      - internals/benchmarks.md
      - internals/contributing.md
