site_name: savedflow
use_directory_urls: false # so that the site also opens from a disk
theme:
  name: material
  font: false # the site fetches nothing
  features: [content.code.copy, navigation.footer, navigation.sections]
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
      - how-to/train-with-keras.md
      - how-to/follow-a-vocabulary.md
      - how-to/fix-a-mismatch.md
      - how-to/check-a-version.md
      - how-to/serve.md
      - how-to/serve-with-triton.md
      - how-to/use-labels.md
      - how-to/roll-back.md
      - how-to/run-a-pipeline.md
      - how-to/roll-out-in-stages.md
      - how-to/watch-many-models.md
      - how-to/use-a-bucket.md
      - how-to/publish-what-changed.md
      - how-to/recover.md
      - how-to/convert.md
      - how-to/translate.md
      - how-to/write-a-model.md
      - how-to/use-flows.md
  - Reference:
      - reference/python.md
      - reference/commands.md
      - reference/pipeline-file.md
      - reference/gates.md
      - reference/answers.md
      - reference/versions.md
      - reference/watching.md
      - reference/loading.md
      - reference/tracing.md
      - reference/tensorflow.md
      - reference/keras.md
      - reference/onnx.md
      - reference/onnx-templates.md
      - reference/ops.md
      - reference/translation.md
      - reference/sources.md
      - reference/storage.md
      - reference/formats.md
      - reference/glossary.md
  - Internals:
      - internals/architecture.md
      - internals/commits.md
      - internals/matching.md
      - internals/promises.md
      - internals/benchmarks.md
      - internals/contributing.md
